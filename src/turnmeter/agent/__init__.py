"""Parts for building an agent: a transcript, a tool loop, screens and documents."""
