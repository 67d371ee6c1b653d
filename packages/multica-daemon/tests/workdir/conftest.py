from support.task_directories import machine

__all__ = ["machine"]
