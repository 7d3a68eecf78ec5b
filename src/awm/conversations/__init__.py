"""Memory without the model's cooperation: the host primes before each prompt, and learns after each answer."""
