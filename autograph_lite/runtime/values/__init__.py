"""What is known of a staged value, and how two values become one."""
