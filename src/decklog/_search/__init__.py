"""Finding text by its words and its meaning, with the same results on both databases."""
