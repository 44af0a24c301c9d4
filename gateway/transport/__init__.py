"""The listener: uvicorn, with the hooks that sockets and tunnels need."""
