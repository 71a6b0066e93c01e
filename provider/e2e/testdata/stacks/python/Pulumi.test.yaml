encryptionsalt: v1:LbkqquwbErk=:v1:b1J8OxWoBYlIzKXm:ysrg2kFeiFjhbavSViDao2Ero2wTmw==
config:
  talos-python:controlPlanes:
    cp-1: 127.195.135.1
  talos-python:vip: 127.195.135.4
  talos-python:workers:
    w-1: 127.195.135.2
