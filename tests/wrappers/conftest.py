from tests.product.conftest import refused, run  # noqa: F401
