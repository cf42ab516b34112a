"""Making adversarial images: sources, batches and run folders."""
