"""Search finds documents by their terms and their vectors, with the same results on both databases."""
