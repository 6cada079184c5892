"""What any program needs of its machine: safe writes, the console, signals, and the compiler's options."""
