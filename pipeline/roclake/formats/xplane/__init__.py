"""JAX's and TensorFlow's profiles: `<host>.xplane.pb`."""

from roclake.formats.xplane.reader import XplaneReader

READERS = (XplaneReader(),)
