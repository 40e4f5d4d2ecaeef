"""Results that people can look at."""

import lazy_loader

__getattr__, _, _ = lazy_loader.attach(__name__, ["plots"])
