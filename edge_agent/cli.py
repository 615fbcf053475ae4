"""`stoker-agent`."""

from edge_agent.commands import (
    check,
    forecast,
    init,
    join,
    log,
    output_test,
    override,
    profiles,
    release,
    replay,
    run,
    savings,
    status,
)
from stoker.commands import new_app, run_app

app = new_app("Controls one site's plant. Commission it with init, check, test-output and run.")
app.command()(init.init)
app.command()(profiles.profiles)
app.command()(check.check)
app.command()(output_test.test_output)
app.command()(run.run)
app.command()(join.join)
app.command()(status.status)
app.command()(forecast.forecast)
app.command()(log.log)
app.command()(replay.replay)
app.command()(savings.savings)
app.command()(override.override)
app.command()(release.release)


def main() -> None:
    run_app(app)


if __name__ == "__main__":
    main()
