from fastlogit.backends._core_baseline import *
