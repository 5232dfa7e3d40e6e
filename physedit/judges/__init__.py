"""Vision-language models that answer yes/no questions about pictures and write plans."""

import re

from ..errors import PhysEditError
from ..files import typed_path
from .protocol import Answer, Judge
from .settings import read_servers, settings_path

__all__ = ["DEFAULT_MODEL", "Answer", "Judge", "load_judge"]

DEFAULT_MODEL = "Qwen/Qwen3-VL-4B-Instruct"


def load_judge(name: str) -> Judge:
    """Load a server from the user's settings, a model folder or a Hub id, trying them in that order."""
    servers = read_servers()
    if name in servers:
        from .server import ServerJudge

        return ServerJudge(name, servers[name])
    if "://" in name:
        raise PhysEditError(f"A verifier cannot be an address. Add the server to {settings_path()} and use its name.")
    folder = typed_path(name)
    if not (name and folder.is_dir()) and not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        raise PhysEditError(
            f"The verifier '{name}' is not a folder, a Hub id such as {DEFAULT_MODEL}, "
            f"or a server in {settings_path()} (which names {', '.join(servers) or 'none'})."
        )
    from .local import LocalJudge, load_model

    return LocalJudge(*load_model(folder if folder.is_dir() else name))
