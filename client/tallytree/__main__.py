import sys

from tallytree_service.server import serve
from tallytree_service.settings import ServiceSettings

serve(
    ServiceSettings.given(**{k[2:].replace("-", "_"): v for k, v in zip(sys.argv[2::2], sys.argv[3::2], strict=True)}),
    print,
)
