encryptionsalt: v1:V+p6hLvJQqc=:v1:9/E4DjX1ZteFhk8c:UbLYHdkeWmIUcUitY+FClHy5YUujPQ==
