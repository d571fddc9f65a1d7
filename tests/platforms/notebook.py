"""Runs experiments/colab.ipynb as Colab would, with a folder for /content and a stand-in for Drive."""

import nbclient
import nbformat

# Colab's kernel has imported these libraries before the first cell. Drive's files are there only while it is mounted.
_KERNEL = """
import importlib.machinery, importlib.util, pathlib, sys, types
import google.protobuf, matplotlib.pyplot, numpy, pandas

def _mount(path):
    if not pathlib.Path(path).exists():
        pathlib.Path(path).symlink_to(pathlib.Path("/content").with_name("drive"))

_spec = importlib.machinery.ModuleSpec("google.colab", None)
_colab = sys.modules["google.colab"] = importlib.util.module_from_spec(_spec)
_colab.output = None  # JAX imports it.
_colab.drive = types.SimpleNamespace(mount=_mount, flush_and_unmount=pathlib.Path("/content/drive").unlink)
"""


def my_drive(root):
    (root / "drive/MyDrive").mkdir(parents=True, exist_ok=True)
    return root / "drive/MyDrive"


def read(path, parameters):
    notebook = nbformat.read(path, as_version=4)
    (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    cell.source += "".join(f"\n{name} = {value!r}" for name, value in parameters.items())
    notebook.cells.insert(0, nbformat.v4.new_code_cell(_KERNEL))
    return notebook


def cell_with(notebook, text):
    return next(cell for cell in notebook.cells if cell.cell_type == "code" and text in cell.source)


def run(notebook, root):
    """Gives all that it printed."""
    content = root / "content"
    content.mkdir()
    for cell in notebook.cells:
        cell.source = cell.source.replace('"/content', f'"{content}')
    nbclient.NotebookClient(notebook, startup_timeout=300, resources={"metadata": {"path": content}}).execute()
    return "".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", ()))
