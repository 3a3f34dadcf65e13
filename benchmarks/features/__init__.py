"""Each feature's CPU time through each interface, on a small and a large input. It needs Linux."""
