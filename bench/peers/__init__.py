"""The programs that fitwell is compared with. Each is imported only inside its own process."""
