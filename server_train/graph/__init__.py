"""The knowledge graph: what is known of items and of people, as sparse matrices and triples."""
