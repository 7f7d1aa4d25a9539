FROM python:3.12-slim

ENV PYTHONUNBUFFERED=1 \
    NUMBA_CACHE_DIR=/var/cache/tallytree \
    TALLYTREE_DATA_DIR=/data

RUN useradd --uid 10001 --create-home tallytree && install -d -o tallytree /data /var/cache/tallytree

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src && rm -r /src

USER tallytree
# The cache stays writable, since numba compiles again on another kind of processor.
RUN python -m tallytree_service.warm_up

VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import os, urllib.request; urllib.request.urlopen('http://127.0.0.1:%s/health' % os.environ.get('TALLYTREE_PORT', 8000))"]

# Listening beyond loopback is refused unless TALLYTREE_API_KEY is set.
CMD ["tallytree", "serve", "--host", "0.0.0.0"]
