"""Each feature through each interface that offers it, on a small input and on a large one."""
