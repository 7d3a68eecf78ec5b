"""What a process keeps in RAM to search a pool. All of it is a cache of the store's derived rows."""
