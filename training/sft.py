"""Supervised fine-tuning: flow matching on each true state, given a history that the model itself has degraded."""

from random import Random

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from physedit.editor import Guidance
from physedit.flow import add_noise, clean_estimate, shift_times
from physedit.history import History
from physedit.noise import derive_seed

from .data.batches import Batch, Wording
from .data.encoded import Encodings
from .learner import Learner
from .objective import Figures, Objective, Step
from .settings import SftSettings
from .teachers import make_teacher

# The wording to train with, by (the prompt is dropped, the pictures are dropped).
_WORDINGS = {(False, False): "positive", (True, False): "negative", (False, True): "text", (True, True): "imageless"}


class FlowMatching(Objective[SftSettings, tuple[Batch, Step]]):
    def __init__(self, learner: Learner, settings: SftSettings, encodings: Encodings) -> None:
        super().__init__(learner, settings, encodings)
        if settings.dropout:
            for (no_prompt, no_pictures), name in _WORDINGS.items():
                self.wordings[name] = Wording(encodings, instruction=not no_prompt, source=not no_pictures)
        self.teacher = None
        if settings.teacher:
            self.teacher, teacher_encodings = make_teacher(settings.teacher, learner, encodings)
            self.wordings["teacher"] = Wording(teacher_encodings, states=1)

    def gather(self, batch: Batch, step: Step) -> tuple[Batch, Step]:
        return batch, step

    def loss(self, experience: tuple[Batch, Step]) -> tuple[Tensor, Figures]:
        batch, step = experience
        # Dropout is decided for the whole step, so that every process makes the same passes.
        random = Random(derive_seed(self.settings.seed, "dropout", step.number))
        no_prompt, no_pictures = (random.random() < self.settings.dropout for _ in range(2))
        prompt = batch.prompts[_WORDINGS[no_prompt, no_pictures]]
        teacher_forced = no_pictures or step.number < self.settings.forcing_warmup * step.total
        # Each use has its own generator, so that turning one on leaves the others' noise as it was.
        flow_draws, forcing_draws, teacher_draws = (
            torch.Generator(batch.source.device).manual_seed(derive_seed(batch.seed, use)) for use in range(3)
        )

        history, losses = History(self.editor, batch.source), []
        for state in batch.states:
            context = (history.imageless_context if no_pictures else history.context)(prompt, state.shape)
            grid = self.editor.schedule(self.settings.time_grid, state.shape)[:-1].to(state.device)
            times = grid[torch.randint(len(grid), (len(state),), generator=flow_draws, device=state.device)]
            noise = torch.randn_like(state, generator=flow_draws)
            noisy = add_noise(state, noise, times)
            velocity = self.editor.predict(noisy, times, context)
            losses.append(mse_loss(velocity, noise - state))
            if len(losses) < len(batch.states):
                # The model's own version of the state is sampled against the cache that the loss has just used.
                history.append(state if teacher_forced else self._degraded(state, Guidance(context), forcing_draws))

        flow = torch.stack(losses).mean()
        if self.teacher is None or no_prompt or no_pictures:
            return flow, {"flow": flow}
        consistency = self.consistency(clean_estimate(noisy, velocity, times), batch, teacher_draws)
        return flow + self.settings.consistency_weight * consistency, {"flow": flow, "consistency": consistency}

    def consistency(self, estimate: Tensor, batch: Batch, draws: torch.Generator) -> Tensor:
        """How far the teacher would move the model's clean estimate of the result."""
        assert self.teacher
        low, high = self.settings.consistency_times
        time = low + (high - low) * torch.rand((), generator=draws, device=draws.device).item()
        noise = torch.randn_like(estimate, generator=draws)
        return mse_loss(estimate, self.teacher.correct(estimate, batch.source, batch.prompts["teacher"], noise, time))

    @torch.no_grad()
    def _degraded(self, state: Tensor, guidance: Guidance, draws: torch.Generator) -> Tensor:
        start = self.settings.forcing_time
        if start is None:
            drawn = torch.randn((), generator=draws, device=draws.device).sigmoid()
            start = shift_times(drawn, self.settings.forcing_shift).item()
        if start == 0:
            return state
        times = start * self.editor.schedule(self.settings.forcing_steps, state.shape)
        return self.editor.denoise(state, torch.randn_like(state, generator=draws), times, guidance)
