"""From a data set to its optimum, or to the reason that it has no ordinary one."""
