"""Class hierarchies."""

from __future__ import annotations

from ctypes import byref, c_bool, c_char_p, c_int32, c_void_p

from lacenet import _c
from lacenet._errors import ArgumentError
from lacenet._library import check, declare

_create = _c.status_function("lace_tree_create", c_char_p, c_void_p)
_load = _c.status_function("lace_tree_load", c_char_p, c_bool, c_void_p)
_add_child = _c.status_function("lace_tree_add_child", c_void_p, c_int32, c_char_p, c_void_p)
_parents = _c.status_function("lace_tree_parents_json", c_void_p, c_void_p)
_free = declare("lace_tree_free", None, c_void_p)
_count = declare("lace_tree_node_count", c_int32, c_void_p)
_name = declare("lace_tree_name", c_char_p, c_void_p, c_int32)
_NUMBERS = {
    name: declare(f"lace_tree_{name}", c_int32, c_void_p, c_int32)
    for name in ("parent", "depth", "height", "leaf_count")
}
_LISTS = {
    name: declare(f"lace_tree_{name}", c_int32, c_void_p, c_int32, c_void_p, c_int32)
    for name in ("children", "nodes_at_depth", "nodes_at_height")
}


class Tree:
    """A hierarchy of classes. Nodes are numbered as they are added, from the root's 0."""

    def __init__(self, root: str = "") -> None:
        self._handle = _c.Handle(_free, _create, _c.text(root))

    @classmethod
    def load(cls, path: _c.PathLike, *, keep_first_parent: bool = False) -> Tree:
        """Reads nested class folders, a "parent child" list or darknet's .tree."""
        tree = cls()
        tree._handle = _c.Handle(_free, _load, _c.text(path), keep_first_parent)
        return tree

    def add_child(self, parent: int, name: str = "") -> int:
        """Gives the new node's number."""
        child = c_int32()
        check(_add_child(self._handle, self._node(parent), _c.text(name), byref(child)))
        return child.value

    def __len__(self) -> int:
        return int(_count(self._handle))

    def name(self, node: int) -> str:
        return str((_name(self._handle, self._node(node)) or b"").decode(errors="replace"))

    def parent(self, node: int) -> int:
        """The root's is -1."""
        return self._number("parent", node)

    def depth(self, node: int) -> int:
        """Steps up to the root."""
        return self._number("depth", node)

    def height(self, node: int) -> int:
        """Steps down to the farthest leaf."""
        return self._number("height", node)

    def leaf_count(self, node: int) -> int:
        return self._number("leaf_count", node)

    def children(self, node: int) -> list[int]:
        return self._list("children", self._node(node))

    def nodes_at_depth(self, depth: int) -> list[int]:
        return self._list("nodes_at_depth", depth)

    def nodes_at_height(self, height: int) -> list[int]:
        return self._list("nodes_at_height", height)

    @property
    def classes(self) -> list[str]:
        """The leaves' names, in the order of a `tree_linear` layer's outputs."""
        return [self.name(leaf) for leaf in self.nodes_at_height(0)]

    @property
    def parents(self) -> list[int]:
        """The "parents" of a `tree_linear` layer, which numbers the leaves first."""
        return list(_c.json_result(_parents, self._handle))

    def _node(self, node: int) -> int:
        if not 0 <= node < len(self):
            raise ArgumentError(f"the tree has no node {node}: it has {len(self)}")
        return node

    def _number(self, what: str, node: int) -> int:
        return int(_NUMBERS[what](self._handle, self._node(node)))

    def _list(self, what: str, number: int) -> list[int]:
        return _c.listed(_LISTS[what], c_int32, self._handle, number)
