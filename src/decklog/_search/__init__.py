"""Finding text by its words, with the same results on both databases."""
