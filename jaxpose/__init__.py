"""Which way does an object face in a photograph?

The public names are listed in `__init__.pyi`. Each is imported when first used, so that `jaxpose --help` does not
wait for JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
