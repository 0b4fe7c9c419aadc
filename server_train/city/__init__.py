"""A small invented city with planted structure, for the demo and the tests."""
