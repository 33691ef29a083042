"""The store is Windsock's own tables. Its modules hold the queries, which take an open connection."""
