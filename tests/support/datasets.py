"""Small datasets for the trainers."""

from support.editors import picture

from physedit.checks import Check
from physedit.trajectory import State, Trajectory, save_trajectory


def write_sample(folder, *, states=2, size=(32, 32), seed=0, instruction="Dim the light."):
    """A picture that darkens step by step."""
    source = picture(*size, seed=seed)
    frames = tuple(State(source * (1 - 0.5 * index / states), index / states) for index in range(states + 1))
    save_trajectory(Trajectory(instruction, frames, (Check("Is the picture dark?"),)), folder)


def write_dataset(folder, count=4, **settings):
    for number in range(count):
        write_sample(folder / f"{number:03}", seed=number, **settings)
    return folder
