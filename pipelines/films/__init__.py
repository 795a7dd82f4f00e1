"""What is particular to MM-IMDb: its schema, its genres, its datasheet, and the layouts that others read."""
