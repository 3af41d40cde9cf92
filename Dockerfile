FROM python:3.15-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home poolkeeper \
    && install -d -o poolkeeper -m 700 /var/lib/poolkeeper
COPY . /src
RUN pip install --no-cache-dir /src && rm -rf /src
USER poolkeeper
