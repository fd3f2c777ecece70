"""Each check finds a fault on firm evidence, and proposes a repair. `core.py` decides."""
