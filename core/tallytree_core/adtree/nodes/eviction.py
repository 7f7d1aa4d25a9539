"""Reclaiming storage: the warm part of the tree is copied, or slid, to the front of its arrays."""

from tallytree_core.adtree.arrays import NONE, Ints, Records
from tallytree_core.adtree.nodes.layout import ROOT, Rows
from tallytree_core.kernel import kernel, step


@kernel
def copy_warm(ads: Records, varies: Records, since: int, new_ads: Records, new_varies: Records) -> tuple[int, int]:
    """Copy the root and each Vary node used since then, breadth first. Gives how many AD and Vary nodes that makes.

    A walk uses a node's ancestors whenever it uses the node, so what is left behind is whole subtrees.
    """
    new_ads[ROOT] = ads[ROOT]
    ad_count, vary_count, index = 1, _copy_list(new_ads[ROOT], varies, since, new_varies, 0), 0
    while index < vary_count:
        vary = new_varies[index]
        first, vary.first, vary.opened = vary.first, ad_count, 0
        for child in range(first, first + vary.size):
            new_ads[ad_count] = ads[child]
            vary_count = _copy_list(new_ads[ad_count], varies, since, new_varies, vary_count)
            vary.opened += new_ads[ad_count].vary != NONE
            ad_count += 1
        if vary.clump != NONE:
            new_ads[ad_count], vary.clump = ads[vary.clump], ad_count
            vary_count = _copy_list(new_ads[ad_count], varies, since, new_varies, vary_count)
            ad_count += 1
        index += 1
    return ad_count, vary_count


@step
def _copy_list(node: Records, varies: Records, since: int, new_varies: Records, count: int) -> int:
    index, node.vary = node.vary, NONE
    while index != NONE:
        if varies[index].used >= since:
            new_varies[count] = varies[index]
            new_varies[count].next, node.vary = node.vary, count
            count += 1
        index = varies[index].next
    return count


@kernel
def slide_blocks(varies: Records, kept: Ints, pool: Rows) -> int:
    """Move the blocks of these Vary nodes, which are in the pool's order, to its front. Gives where they end."""
    end = 0
    for index in kept:
        vary = varies[index]
        for offset in range(vary.held):
            pool[end + offset] = pool[vary.block + offset]
        vary.block = end
        end += vary.held
    return end
