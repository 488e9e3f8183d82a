"""The paper's algorithms: update rules, schedules, noise, and the runners that apply them."""
