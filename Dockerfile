FROM python:3.13-slim

COPY . /usr/src/armwise
RUN pip install --no-cache-dir '/usr/src/armwise[aws,fast]' \
    && useradd --uid 10001 --create-home --home-dir /var/lib/armwise armwise

USER 10001
WORKDIR /var/lib/armwise
ENV PYTHONUNBUFFERED=1
ENTRYPOINT ["armwise"]
CMD ["consume"]
