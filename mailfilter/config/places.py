"""Where the config file and the state folder are, unless somebody names others."""

from pathlib import Path

import platformdirs


def default_config_path() -> Path:
    return platformdirs.user_config_path("mailfilter") / "config.toml"


def default_state_folder() -> Path:
    return platformdirs.user_data_path("mailfilter")
