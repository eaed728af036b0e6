"""Who a message says it is from, and the way that it came."""
