"""Memory without the model's cooperation: every turn is logged, and each moment is shown the little that it needs.

`log` keeps the turns, and `lasting` the user's words that outlast them. `brief` opens a conversation, `prime` meets a
prompt, `triggers` a tool and `fixes` a failure, with what `attempts` read in commands and `causes` in answers. `learn`
closes a turn.
"""
