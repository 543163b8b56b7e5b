# Adds HTTP to compose.yaml, with its page at http://127.0.0.1:8080.
services:
  pixmill:
    environment:
      PIXMILL_HTTP_LISTEN: 0.0.0.0:8080
    ports: ["127.0.0.1:8080:8080"]
