from btpinball.engine.runner_cerebro import RunnerCerebro as PairingCerebro

__all__ = ["PairingCerebro"]
