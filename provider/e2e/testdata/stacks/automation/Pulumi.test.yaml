encryptionsalt: v1:ph42BCJP5bo=:v1:iO+JWYVJBR6Q+419:CYqzlzvhbIkkFFszSmRdYxxmcT11pw==
config:
  talos-automation:cp1: 127.227.159.1
  talos-automation:w1: 127.227.159.2
  talos-automation:w2: 127.227.159.3
