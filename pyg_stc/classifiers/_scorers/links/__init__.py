"""Learning from the rows that share a value, such as an author, a citation or a customer."""
