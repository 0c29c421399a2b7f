"""What a controller does to a cluster that it has already settled."""


def writes_of_a_restart(world):
    """Events count too."""
    mark = len(world.calls())
    world.restart()
    world.settle()
    return [str(each) for each in world.calls()[mark:] if each.is_write]
