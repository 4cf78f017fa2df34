"""The console command, export, and what MONAI's runner and clients leave undone."""
