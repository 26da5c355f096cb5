"""How an element of each primitive unfolds into steps on elements of its operands."""

import math
from collections.abc import Sequence

from verify.replay.reference import places
from verify.replay.reference.places import Shape, contiguous, mapped, replaced
from verify.replay.reference.walk import VISIT_COST, Node, Visit, Walk


class Cones(Walk):
    def _unfold(self, number: int, node: Node, flats: list[int]) -> Visit:
        return getattr(self, f"_of_{node.primitive}", self._elementwise)(number, node, flats)

    def _broadcast(self, operand: int, shape: Shape, flats: list[int]) -> Visit:
        own = self._node(operand).shape
        at = flats if own == shape else mapped(flats, shape, places.broadcast(own, shape))
        return (yield operand, at)

    def _elementwise(self, _: int, node: Node, flats: list[int]) -> Visit:
        columns = []
        for operand in node.operands:
            columns.append((yield from self._broadcast(operand, node.shape, flats)))
        return columns[0] if node.primitive == "cast" else self._step(node.primitive, *columns)

    def _of_view(self, _: int, node: Node, flats: list[int]) -> Visit:
        offset, *strides = node.options
        return (yield node.operands[0], mapped(flats, node.shape, strides, offset))

    def _of_update(self, _: int, node: Node, flats: list[int]) -> Visit:
        left, found = set(flats), dict[int, int]()
        for number in range(len(node.options), 0, -1):
            part, place = node.operands[number], node.options[number - 1]
            shape = self._node(part).shape
            self._charge(6 + len(left) * (1 + len(shape)) // 4)
            if places.is_nested(shape, place[1:]):
                hits = places.written(left, shape, place)
            else:
                self._charge(size := math.prod(shape))
                targets = mapped(list(range(size)), shape, place[1:], place[0])
                hits = {flat: at for at, flat in enumerate(targets) if flat in left}
            if hits:
                found.update(zip(hits, (yield part, list(hits.values())), strict=True))
                left.difference_update(hits)
            if not left:
                break
        if rest := sorted(left):
            found.update(zip(rest, (yield node.operands[0], rest), strict=True))
        return [found[flat] for flat in flats]

    def _of_gather(self, _: int, node: Node, flats: list[int]) -> Visit:
        (x, index), (axis,), shape = node.operands, node.options, node.shape
        own, at = self._node(x).shape, places.broadcast(self._node(index).shape, shape)
        ranges = yield from self._ranges(index, mapped(flats, shape, at), own[axis])
        self._charge(sum(map(len, ranges)))
        strides = places.broadcast(own, replaced(shape, axis, own[axis]))
        starts = mapped(flats, shape, replaced(strides, axis, 0))
        pairs = zip(starts, ranges, strict=True)
        groups = yield from self._groups(x, [[s + j * strides[axis] for j in r] for s, r in pairs])
        return [group[0] if len(group) == 1 else self._step("hull", [group])[0] for group in groups]

    def _of_sum(self, _: int, node: Node, flats: list[int]) -> Visit:
        own = self._node(node.operands[0]).shape
        lines = self._lines(mapped(flats, node.shape, contiguous(own)), own, node.options)
        return self._step(node.primitive, (yield from self._groups(node.operands[0], lines)))

    _of_max = _of_sum

    def _starts(self, shape: Shape, axes: Sequence[int], flats: list[int]) -> list[int]:
        strides = contiguous(shape)
        for axis in axes:
            strides[axis] = 0
        return mapped(flats, shape, strides)

    def _of_is_max(self, number: int, node: Node, flats: list[int]) -> Visit:
        x, starts = node.operands[0], self._starts(node.shape, node.options, flats)
        if new := sorted({start for start in starts if (number, start) not in self._maxima}):
            lines = yield from self._groups(x, self._lines(new, node.shape, node.options))
            self._maxima.update(
                zip([(number, s) for s in new], self._step("max", lines), strict=True)
            )
        return self._step("equal", (yield x, flats), [self._maxima[number, s] for s in starts])

    def _of_sort(self, number: int, node: Node, flats: list[int]) -> Visit:
        starts, known = sorted({*self._starts(node.shape, [-1], flats)}), self.reached[number]
        lines = self._lines(starts, node.shape, [-1])
        for line, slots in zip(
            lines, (yield from self._groups(node.operands[0], lines)), strict=True
        ):
            known.update(zip(line, self._step(node.primitive, [slots]), strict=True))
        return [known[flat] for flat in flats]

    _of_argsort = _of_sort

    def _of_cumsum(self, number: int, node: Node, flats: list[int]) -> Visit:
        """Each sum goes on from the nearest earlier one that is known."""
        (axis,), known, wanted = node.options, self.reached[number], set(flats)
        stride, length, pieces = contiguous(node.shape)[axis], node.shape[axis], []
        for flat in flats:
            piece = [flat]
            while piece[-1] // stride % length:
                if (earlier := piece[-1] - stride) in known or earlier in wanted:
                    break
                self._charge(1)
                piece.append(earlier)
            pieces.append(piece)
        for piece, slots in zip(
            pieces, (yield from self._groups(node.operands[0], pieces)), strict=True
        ):
            before = [known[piece[-1] - stride]] if piece[-1] // stride % length else []
            (known[piece[0]],) = self._step("sum", [before + slots])
        return [known[flat] for flat in flats]

    def _with_addend(
        self, addend: Sequence[int], node: Node, flats: list[int], sums: list[int]
    ) -> Visit:
        if not addend:
            return sums
        return self._step("add", sums, (yield from self._broadcast(addend[0], node.shape, flats)))

    def _of_scatter_add(self, _: int, node: Node, flats: list[int]) -> Visit:
        (*addend, index, x), (axis,), shape = node.operands, node.options, node.shape
        own, stride = self._node(x).shape, contiguous(shape)[axis]
        at = places.broadcast(self._node(index).shape, own)
        starts, sums = mapped(flats, shape, replaced(contiguous(own), axis, 0)), []
        for flat, line in zip(flats, self._lines(starts, own, [axis]), strict=True):
            ranges = yield from self._ranges(index, mapped(line, own, at), shape[axis])
            target = flat // stride % shape[axis]
            hits = {f: len(r) == 1 for f, r in zip(line, ranges, strict=True) if target in r}
            terms = yield x, list(hits)
            for n, is_sure in enumerate(hits.values()):
                if not is_sure:  # The term, or an empty sum.
                    (terms[n],) = self._step("hull", [[terms[n], *self._step("sum", [[]])]])
            sums.append(terms)
        return (yield from self._with_addend(addend, node, flats, self._step("sum", sums)))

    def _of_matmul(self, _: int, node: Node, flats: list[int]) -> Visit:
        (a, b, *addend), shape, sides = node.operands, node.shape, []
        length = self._node(a).shape[-1]
        for operand, axis in ((a, -1), (b, -2)):
            own = self._node(operand).shape
            strides = places.broadcast(own, replaced(shape, axis, length))
            lines = self._lines(mapped(flats, shape, replaced(strides, axis, 0)), own, [axis])
            sides.append((yield from self._groups(operand, lines)))
        return (yield from self._with_addend(addend, node, flats, self._dot(*sides)))

    def _of_convolution(self, _: int, node: Node, flats: list[int]) -> Visit:
        a, b, *addend = node.operands
        ties = places.Convolution(
            node.options[1:], [self._node(n).shape for n in (a, b)], node.shape
        )
        self._charge(len(flats) * (ties.most_terms // 2 + VISIT_COST))
        these, those = map(list, zip(*map(ties.pairs, flats), strict=True))
        sides = (yield from self._groups(a, these)), (yield from self._groups(b, those))
        return (yield from self._with_addend(addend, node, flats, self._dot(*sides)))

    def _dot(self, these: list[list[int]], those: list[list[int]]) -> list[int]:
        if list(map(len, these)) != list(map(len, those)):
            raise ValueError("the operands of a product have different lengths")
        return self._step("dot", these, those)
