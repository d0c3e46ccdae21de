from .core.errors import InputError as InputError
from .core.geometry import Geometry as Geometry
from .core.lineage import Lineage as Lineage
from .core.lineage import Track as Track
from .core.mesh import Mesh as Mesh
from .core.movie import Movie as Movie

__version__: str
