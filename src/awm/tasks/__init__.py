"""Work in progress: tasks, checkpoints, and exact questions about tagged records."""
