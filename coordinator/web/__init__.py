"""The two HTTP servers: enrolment for devices, and the page for operators."""
