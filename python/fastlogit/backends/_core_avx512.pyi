from fastlogit.backends._core_baseline import *  # noqa: F403
