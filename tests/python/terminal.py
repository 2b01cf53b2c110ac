"""The command line where the Rust tests cannot put it: on a terminal, and behind TLS."""

import json
import os
import pty
import re
import select
import socket
import ssl
import subprocess
import tempfile
import termios
import threading
import time
import unittest
from contextlib import suppress
from pathlib import Path

from service import HOST, ROOT, binary, serve

PATIENCE_S = 60
COLUMNS = 80
TRAIN = ["train", str(ROOT / "examples" / "penguins.csv"), "--target", "species"]
QUICK = [*TRAIN, "--preset", "plain", "--epochs", "20"]
ENDLESS = [*TRAIN, "--preset", "plain", "--epochs", "100000", "--set", "threads=1"]
COLOR = r"\x1b\[\d+m"


def is_unnamed_file(descriptor):
    # The process may close it at any moment.
    with suppress(FileNotFoundError):
        return "deleted" in str(descriptor.readlink())
    return False


class Command(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.environment = {"FITWELL_DATA_DIR": str(self.scratch / "data"), "TERM": "xterm"}

    def start(self, arguments, **options):
        process = subprocess.Popen(arguments, env=self.environment, **options)
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process


class OnATerminal(Command):
    def open(self, arguments, **variables):
        """Starts fitwell with a new terminal as its controlling one, so that ^C is a signal."""
        self.environment.update(variables)
        self.keyboard, device = pty.openpty()
        self.addCleanup(os.close, self.keyboard)
        termios.tcsetwinsize(device, (24, COLUMNS))
        self.process = self.start([binary(), *arguments], preexec_fn=lambda: os.login_tty(device))
        os.close(device)
        self.shown = b""

    def read(self, until=None):
        """All that was shown, once it matches `until` or else once the command has ended."""
        deadline = time.monotonic() + PATIENCE_S
        # Linux reports the other end's closing as an error.
        with suppress(OSError):
            while not (until and re.search(until, self.shown.decode(errors="replace"))):
                self.assertLess(time.monotonic(), deadline, self.shown)
                if select.select([self.keyboard], [], [], 1)[0]:
                    self.shown += os.read(self.keyboard, 1 << 16)
        return self.shown.decode(errors="replace")

    def test_a_bar_shows_the_eta_until_ctrl_c_cancels(self):
        self.open(ENDLESS)
        bar = r"training .*░.* epoch [1-9]\d*/100000, ETA \d+[smh], validation loss"
        self.assertRegex(self.read(until=bar), bar)
        os.write(self.keyboard, b"\x03")
        shown = self.read()
        self.assertEqual(self.process.wait(), 130)

        before, summary = shown.rsplit("\x1b[2K", 1)
        self.assertNotIn("training:", before, "plain lines are for logs")
        self.assertRegex(summary, COLOR)
        summary = re.sub(COLOR, "", summary)
        self.assertTrue(summary.startswith("penguins.csv: 344 rows"), summary)
        self.assertIn("until it was cancelled", summary)
        self.assertLessEqual(max(map(len, summary.splitlines())), COLUMNS)

    def test_a_study_counts_its_jobs(self):
        pace = ["--time-limit", "0.5", "--workers", "2"]
        self.open(["study", "cross_validation", *ENDLESS[1:], *pace])
        self.assertRegex(self.read(), r"training .*█.* job [1-4]/5, ETA \d+s")
        self.assertEqual(self.process.wait(), 0)

    def test_no_color_and_quiet_leave_plain_text(self):
        self.open([*QUICK, "--quiet"], NO_COLOR="1")
        self.assertNotIn("\x1b", self.read())
        self.assertTrue(self.read().startswith("penguins.csv"))

    def test_a_name_cannot_send_the_terminal_commands(self):
        self.open([*QUICK, "--name", "\x1b]0;title\x07"])
        self.read()
        self.open(["jobs"])
        self.assertIn("\ufffd]0;title\ufffd", self.read())

    def test_a_model_is_not_poured_onto_the_screen(self):
        self.open(["export", "last", "-o", "-"])
        self.assertIn("not text", self.read())

    def test_ctrl_c_ends_a_wait_for_standard_input(self):
        self.open(["train", "-"])
        # It is reading once it has a file to copy the input to.
        descriptors, deadline = Path(f"/proc/{self.process.pid}/fd"), time.monotonic() + PATIENCE_S
        while not any(map(is_unnamed_file, descriptors.iterdir())):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)
        os.write(self.keyboard, b"\x03")
        self.assertEqual(self.process.wait(PATIENCE_S), 130)


class WithAServer(Command):
    def run_fitwell(self, arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return self.start([binary(), *arguments], **pipes)

    def test_https_is_spoken_and_the_certificate_is_checked(self):
        key, certificate = self.scratch / "key.pem", self.scratch / "certificate.pem"
        make = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout {key}"
        make += f" -out {certificate} -addext subjectAltName=IP:{HOST}"
        make += " -addext basicConstraints=critical,CA:FALSE"
        subprocess.run(make.split(), check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)

        service = self.enterContext(serve(flags=["--token", "secret"]))
        listener = self.enterContext(socket.create_server((HOST, 0)))
        threading.Thread(target=proxy, args=(listener, context, service.port), daemon=True).start()
        url = f"https://{HOST}:{listener.getsockname()[1]}"
        arguments = [*QUICK, "--server", url, "--token", "secret", "--json"]

        self.assertIn("certificate", self.run_fitwell(arguments).communicate()[1])
        self.environment["SSL_CERT_FILE"] = str(certificate)
        output, errors = self.run_fitwell(arguments).communicate()
        self.assertEqual(
            json.loads(output or "{}").get("job", {}).get("status"), "succeeded", errors
        )

    def test_a_job_is_followed_through_a_restart(self):
        data = self.scratch / "served"
        with serve(data_dir=data, flags=["--workers", "0"]) as service:
            command = self.run_fitwell([*QUICK, "--server", service.url])
            self.assertIn("started job", command.stderr.readline())
        self.assertTrue(any("waiting" in line for line in command.stderr))
        again = [binary(), "serve", "--data-dir", data, "--bind", f"{HOST}:{service.port}"]
        self.start(again, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.assertIn("succeeded", command.communicate(timeout=PATIENCE_S)[0])


def proxy(listener, context, port):
    """Takes TLS off each connection, and passes it on to `port`."""

    def relay(raw):
        with (
            suppress(OSError),
            context.wrap_socket(raw, server_side=True) as outer,
            socket.create_connection((HOST, port)) as inner,
        ):
            while True:
                source = select.select([outer, inner], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                (inner if source is outer else outer).sendall(data)

    with suppress(OSError):
        while True:
            threading.Thread(target=relay, args=(listener.accept()[0],), daemon=True).start()


if __name__ == "__main__":
    unittest.main()
