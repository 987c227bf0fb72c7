"""Serve the application and run its worker: python -m examples.procurement"""

import argparse

import uvicorn
from sqlalchemy import select

from examples.procurement.app import create_application
from examples.procurement.tables import Person, Sessions


def print_mail(notice):
    print(f"Mail to {notice.to.email}: {notice.subject} {notice.link}", flush=True)


parser = argparse.ArgumentParser(prog="python -m examples.procurement")
parser.add_argument("--db", default="sqlite:///procurement.db", help="or postgresql://…")
parser.add_argument("--smtp", help="a mail server, as smtp://host. Without one, mail is printed")
parser.add_argument("--port", type=int, default=8000)
options = parser.parse_args()

site = f"http://127.0.0.1:{options.port}"
app = create_application(options.db, options.smtp or print_mail, site)
with Sessions() as session:
    for person in session.scalars(select(Person).order_by(Person.tenant)):
        print(f"{person.tenant:7}{person.name:8}{person.role or '':9}{site}/sign-in/{person.token}", flush=True)
uvicorn.run(app, port=options.port, log_level="warning")
