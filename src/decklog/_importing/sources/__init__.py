"""The files of other systems, read into messages and facts. Nothing here touches a store."""
